"""Trains a small transformer to predict the next character of a text file, and then lets it write.

python examples/char_transformer.py README.md --prompt "The engine"
"""

import argparse
from pathlib import Path

import numpy as np

import tinygrad_edu as te
from tinygrad_edu import nn, optim

CONTEXT, WIDTH, BATCH, EPOCHS = 32, 64, 16, 10


class Writer(nn.Module):
    """From rows of character numbers, the logits of the character that follows each one."""

    def __init__(self, characters, rng):
        self.characters = nn.Embedding(characters, WIDTH, rng=rng)
        self.places = nn.Embedding(CONTEXT, WIDTH, rng=rng)  # attention alone knows nothing of order
        self.blocks = [
            nn.TransformerEncoderLayer(
                WIDTH, 4, 4 * WIDTH, dropout=0, batch_first=True, norm_first=True, rng=rng
            )
            for _ in range(2)
        ]
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, characters, rng=rng))

    def forward(self, tokens):
        x = self.characters(tokens) + self.places(np.arange(tokens.shape[1]))
        for block in self.blocks:
            x = block(x, is_causal=True)  # no character may see the answer, which comes after it
        return self.head(x)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", type=Path, help="text in UTF-8")
parser.add_argument("--steps", type=int, default=2000, help="how many batches to train on")
parser.add_argument("--prompt", help="the text to go on from; by default, the start of the file")
parser.add_argument("--length", type=int, default=400, help="how many characters to write")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
rng = np.random.default_rng(args.seed)

try:
    text = args.file.read_text(encoding="utf-8-sig")
except (OSError, UnicodeDecodeError) as error:
    parser.error(f"cannot read {args.file} as text in UTF-8: {error}")
if len(text) <= CONTEXT:
    parser.error(f"{args.file} has {len(text)} characters, and training needs more than {CONTEXT}")
alphabet, prompt = sorted(set(text)), args.prompt or text[:CONTEXT]
if unknown := set(prompt) - set(alphabet):
    parser.error(f"the prompt has characters that the file lacks: {sorted(unknown)}")
numbers = {character: i for i, character in enumerate(alphabet)}

# Each example is a passage from a random place. Its targets are the same passage, one character further on.
starts = rng.integers(len(text) - CONTEXT, size=max(args.steps // EPOCHS, 1) * BATCH)
passages = np.array([[numbers[character] for character in text[i : i + CONTEXT + 1]] for i in starts])

model = Writer(len(alphabet), rng)
optimizer = optim.AdamW(model.parameters(), lr=0.005)
history = te.fit(
    model,
    passages[:, :-1],
    passages[:, 1:],
    epochs=EPOCHS,
    batch_size=BATCH,
    loss=nn.cross_entropy,
    optimizer=optimizer,
    schedule=optim.CosineAnnealingLR(optimizer, EPOCHS),
    rng=rng,
    progress=True,
)
print(f"Training loss: {history.loss[-1]:.2f}, where guessing gives {np.log(len(alphabet)):.2f}\n")

written = [numbers[character] for character in prompt]
for _ in range(args.length):
    logits = model.predict([written[-CONTEXT:]])[0, -1].astype(float)
    written.append(
        rng.choice(len(alphabet), p=te.softmax(logits / 0.7))
    )  # under 1, it favours likely characters
print("".join(alphabet[i] for i in written))
