"""Run directories and exports: saving, loading and format versions."""
