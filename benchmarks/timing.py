"""Timing that holds up on a noisy machine: the contenders take turns, and each is judged by its best round."""

import time


def best_times(*contenders, rounds=7, seconds=0.05, rest=0.03):
    """The least seconds per call of each function."""
    best = [float("inf")] * len(contenders)
    for _ in range(rounds):
        for number, function in enumerate(contenders):
            time.sleep(rest)  # lets the previous library's threads stop spinning
            function()
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                for _ in range(1 + calls // 4):
                    function()
                calls += 1 + calls // 4
            best[number] = min(best[number], elapsed / calls)
    return best
