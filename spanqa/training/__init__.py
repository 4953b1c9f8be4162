"""The training loop, its optimisers and the moving average."""
