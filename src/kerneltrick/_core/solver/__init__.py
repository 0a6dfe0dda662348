"""One quadratic program, solved exactly. It knows no features, kernel formulas or classes.

    maximise    p·β - ½ βᵀKβ
    subject to  lower ≤ β ≤ upper, and Σβ over each of one or two groups stays as it starts

Each variable stands on a row of the Gram matrix K, and two may share one. Throughout:

g
    The gradient, p - Kβ.
free
    Strictly between its bounds.
top, bottom
    In a group, the largest g that can rise and the smallest that can fall.
violation
    The largest top - bottom. At the optimum it is at most zero.
level
    A group's multiplier: the g that its free variables share.
"""
