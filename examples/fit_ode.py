"""Fit the rates of an epidemic to noisy counts, by differentiating through the solver."""

import numpy as np

import lazyframe as lf

DAYS, STEPS_A_DAY = 70, 20
TRUE_RATES = np.array([0.42, 0.11])  # of infection and of recovery


def infected(rates):
    """Solve the SIR equations by Runge-Kutta, and return the share that is ill on each day."""
    dt = 1 / STEPS_A_DAY

    def slope(state):
        caught = rates[0] * state[0] * state[1]
        return lf.stack([-caught, caught - rates[1] * state[1]])

    def step(_, state):
        a = slope(state)
        b = slope(state + dt / 2 * a)
        c = slope(state + dt / 2 * b)
        return state + dt / 6 * (a + 2 * b + 2 * c + slope(state + dt * c))

    def day(state, _):
        return lf.fori_loop(0, STEPS_A_DAY, step, state), state[1]

    return lf.scan(day, lf.asarray([0.999, 0.001]), length=DAYS)[1]


@lf.compile
def fit(guess, counts):
    """Take damped Gauss-Newton steps until they are tiny. The whole fit is one native call."""

    def errors(logarithms):
        return lf.log(infected(lf.exp(logarithms)) / counts)

    def improve(state):
        logarithms, _ = state
        jacobian = lf.jacfwd(errors)(logarithms)
        change = lf.linalg.solve(jacobian.T @ jacobian, jacobian.T @ errors(logarithms))
        return logarithms - lf.clip(change, -0.2, 0.2), lf.max(abs(change))

    found, _ = lf.while_loop(lambda x: x[1] > 1e-9, improve, (lf.log(guess), 1.0), max_steps=100)
    return lf.exp(found)


def plot(counts, curve, height=14):
    """Draw the counts as `o` and the curve as `.`, with a column for each day."""
    canvas = np.full((height + 1, DAYS), " ")
    for values, mark in ((curve, "."), (counts, "o")):
        rows = np.rint(values / max(counts.max(), curve.max()) * height).astype(int)
        canvas[height - rows, np.arange(DAYS)] = mark
    print("\n".join("|" + "".join(row) for row in canvas))


def main():
    noise = np.random.default_rng(0).lognormal(0, 0.1, DAYS)
    counts = np.asarray(infected(TRUE_RATES)) * noise
    rates = fit(np.array([0.8, 0.3]), counts)
    plot(counts, np.asarray(infected(rates)))
    for name, found, true in zip(("infection", "recovery"), rates, TRUE_RATES, strict=True):
        print(f"rate of {name}: fitted {found:.4f}, true {true:.4f}")


if __name__ == "__main__":
    main()
