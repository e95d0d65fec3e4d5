"""The plot of the colocation benchmark."""

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.tide import TIDE_SECONDS

_WINDOW = 5
_STYLES = (
    ("#555555", "-"),
    *(("#d55e00", ":"), ("#d55e00", "-")),
    *(("#0072b2", ":"), ("#0072b2", "-"), ("#009e73", "-")),
)


def plot(tides, with_agent, file):
    """`tides` are by setting. Those of one setting are laid over each other."""
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    latency, use = figure.subplots(2, sharex=True)
    starts = np.arange(0, TIDE_SECONDS, _WINDOW)
    for (setting, results), (colour, line) in zip(tides.items(), _STYLES, strict=True):
        due, seconds = np.concatenate([each.requests for each in results]).T
        windows = (seconds[due // _WINDOW == n] for n in starts // _WINDOW)
        # A lost request took for ever, and nothing lies between that and a number.
        p99 = [1000 * np.percentile(each, 99, method="higher") for each in windows]
        latency.plot(starts + _WINDOW / 2, p99, line, color=colour, label=setting.name)
    latency.set(ylabel="The server's p99 (ms)", yscale="log")
    latency.yaxis.set_major_formatter("{x:g}")

    online, hogs = np.mean([each.cpus for each in tides[with_agent]], axis=0).T
    ceiling = np.mean([each.slack for each in tides[with_agent]], axis=0) + online
    middles = np.arange(len(online)) + 0.5
    labels, colours = ("online pods", "hogs"), ("#0072b2", "#e6c27a")
    use.stackplot(middles, online, hogs, labels=labels, colors=colours)
    use.plot(middles, ceiling, "--", color="black", label="threshold")
    use.set(xlabel="Seconds into the tide", ylabel="CPUs in use, with the agent")
    use.set(xlim=(0, TIDE_SECONDS), ylim=(0, 1.25 * ceiling.max()))
    latency.legend(loc="upper left", frameon=False, fontsize="small")
    use.legend(loc="upper left", frameon=False, ncols=3)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "lahar"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None} if ".svg" in file else None)
