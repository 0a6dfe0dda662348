"""One quadratic program, solved exactly. It knows no features, kernel formulas or classes.

    maximise    p·β - ½ βᵀKβ
    subject to  lower ≤ β ≤ upper, and Σβ over each of one or two groups stays as it starts

It is LIBSVM's program with β = αy, which takes the signs out of every formula (Chang and Lin,
"LIBSVM: a library for support vector machines", 2011). `batch.solve` is the way in.

Each variable stands on a row of the Gram matrix K, and two may share one. Throughout:

g
    The gradient, p - Kβ.
free
    Strictly between its bounds.
top, bottom
    In a group, the largest g that can rise and the smallest that can fall: LIBSVM's m and M.
violation
    The largest top - bottom. At the optimum it is at most zero.
bias
    The Lagrange multiplier of a group's sum: the g that its free variables share.
point
    A row's position among the distinct rows of one problem.
magnitude
    The sum of the sizes of a sum's terms, to which its rounding error is proportional.
noise
    The usual rounding error of g. It steers effort; only a worst-case bound certifies.
"""
