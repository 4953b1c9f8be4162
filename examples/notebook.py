"""The parts, as notebook cells. Run it where setup_data.py wrote data/."""

# %% Load features, and look at one example.
import matplotlib.pyplot as plt
import torch

from spanqa import Features, load_run

features = Features.load("data", "dev")
print(features)
print(features[0])

# %% Load a model, such as "save/train/NAME-01", and collate a batch for it.
run = load_run("bundled")
batch = run.collate(features, [0, 1, 2])
print(batch.context.words.shape, batch.question.words.shape)

# %% Run the model. Position 0 of each row means no answer.
with torch.no_grad():
    output = run.model(batch, attention=True)
start, end = int(output.start[0].argmax()), int(output.end[0].argmax())
print("Answer:", features.get_span_text(0, start, end) or "(none)")

# %% Plot where each question word looks in the context.
context = features.get_words(features.contexts[0])
question = features.get_words(features.questions[0])
weights = output.attention["over_context"][0, 1 : len(context) + 1, 1 : len(question) + 1]
figure, axes = plt.subplots(figsize=(2 + len(context) / 6, 4), layout="constrained")
axes.imshow(weights.T, "Blues", aspect="auto")
axes.set_xticks(range(len(context)), context, rotation=90, parse_math=False)
axes.set_yticks(range(len(question)), question, parse_math=False)
figure.savefig("attention.png")
