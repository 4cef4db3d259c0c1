"""The whole idea of backpropagation. These files need only NumPy, and are best read in this order:

op          an op is a function, with a derivative rule for each input
arithmetic  the ops behind + - * /
node        a node records one use of an op, and does one step of the chain rule
sweep       the backward pass goes through the nodes, from the newest to the oldest
tensor      a tensor is an array that makes a node whenever an op is applied to it
"""
