"""A small neural network, trained on spirals."""

import numpy as np

t = np.linspace(0.2, 1, 20)
X = np.vstack([np.c_[t * np.sin(4 * t + 2 * k), t * np.cos(4 * t + 2 * k)] for k in range(3)])
y = np.repeat(np.arange(3), 20)
X = ((X - X.mean(0)) / X.std(0)).astype(np.float32)
W1, b1 = np.sin(np.arange(16, dtype="float32")).reshape(2, 8), np.zeros((1, 8), dtype=np.float32)
W2 = 0.1 * np.cos(np.arange(24, dtype=np.float32)).reshape(8, -1)

for step in range(6):
    hidden = np.maximum(0, np.dot(X, W1) + b1)
    scores = hidden @ W2
    p = np.exp(scores - scores.max(axis=1, keepdims=True))
    p /= np.sum(p, axis=1, keepdims=True)
    loss = -np.log(p[range(len(y)), y]).mean()
    p[np.arange(len(y)), y] -= 1
    back = p.dot(W2.T) / len(y)
    back[hidden <= 0] = 0
    W2 -= hidden.T @ p / len(y)
    W1 += -X.T @ back
    b1 -= back.sum(axis=0, keepdims=True)
    if step % 2:
        print("step %d: loss %.4f" % (step, loss))  # noqa: UP031

guess = np.argmax(scores, axis=1)
confusion = np.zeros((3, 3), dtype=int)
np.add.at(confusion, (y, guess), 1)
print(f"{np.mean(guess == y):.1%}", confusion, np.eye(3)[y].sum(0), np.trace(confusion))
