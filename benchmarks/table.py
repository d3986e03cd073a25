"""Running the line-up, and judging it against its targets."""

from collections.abc import Iterator, Sequence

from benchmarks import page
from benchmarks.arithmetic import peak_flops
from benchmarks.lineup import GROUPS
from benchmarks.racing import Standing, lanes, run_race
from benchmarks.report import Verdicts, table_lines
from benchmarks.workspace import Workspace


def run(groups: Sequence[str], workspace: Workspace, verdicts: Verdicts, publish: bool) -> None:
    peak, measured = peak_flops(), dict[str, page.Rows]()
    print("", *table_lines(page.HEADER, []), sep="\n")
    for group in groups:
        with lanes(2) as (ours, theirs):
            for race in GROUPS[group](workspace):
                rows = list(_rows(standing := run_race(race, ours, theirs), peak))
                print(*table_lines(page.HEADER, rows)[2:], sep="\n", flush=True)
                measured.setdefault(race.group, [page.heading(race.group, workspace.seed, peak)]).extend(rows)
                _judge(standing, verdicts)
        if publish:
            page.update(measured)


def _judge(standing: Standing, verdicts: Verdicts) -> None:
    race, fastest = standing.race, standing.rivals[0]
    name = f"{race.group}: {race.title}"
    if fastest.same < race.least_same:  # then the times can't be compared
        verdicts.at_least(f"{name}, finding what {fastest.name} finds", fastest.same, race.least_same)
    verdicts.at_least(name, fastest.ratio, race.target)
    for rival in standing.rivals:
        if rival.name in race.peer_targets:
            verdicts.at_least(f"{name}, against {rival.name}", rival.ratio, race.peer_targets[rival.name])
    if race.most_outside and standing.outside is not None:
        verdicts.under(f"{name}, outside the network", 100 * standing.outside, 100 * race.most_outside, "%")


def _rows(standing: Standing, peak: float) -> Iterator[list[str]]:
    race, (fastest, *others) = standing.race, standing.rivals
    shares = ["" if it is None else f"{it:.0%}" for it in (standing.outside, standing.flops and standing.flops / peak)]
    for rival in (fastest, *(it for it in others if it.name in race.peer_targets)):
        first = rival is fastest
        target = race.target if first else race.peer_targets[rival.name]
        yield [
            *([race.title, _figure(standing.milliseconds)] if first else ["", ""]),
            rival.name if first else f"(its {rival.name})",
            _figure(standing.milliseconds * rival.ratio),
            f"**{rival.ratio:.2f}x**",
            f"{target:g}x{', missed' * (rival.ratio < target)}",
            f"{rival.same:.0%}",
            *(shares if first else ["", ""]),
        ]


def _figure(milliseconds: float) -> str:
    return f"{milliseconds:.{2 if milliseconds < 10 else 1 if milliseconds < 100 else 0}f}"
