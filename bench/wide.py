"""Times every feature at one size and at ten times that, to show what is slow or grows faster than its job.

A name selects that case or that family, such as `list` or `list-csv`.
`huge-file` (5 GB) and `million` (requests) run only when named.
"""

import subprocess
import sys
from pathlib import Path

import harness
from harness import Failed, Measurement


def cells(taken: Measurement) -> str:
    return f"{taken.seconds:.3f} | {'' if taken.megabytes is None else round(taken.megabytes)}"


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--wheel", type=Path, help="a built wheel (default: build it, unless --bin is given)")
    options = parser.parse_args()
    harness.enter_environment()
    import cases  # It needs the environment's packages.

    known = cases.CASES | cases.ON_REQUEST
    families = [[case for case in known if f"{case}-".startswith(f"{name}-")] for name in options.names]
    if not all(families):
        parser.error(f"the cases are: {', '.join(known)}")
    chosen = [case for family in families for case in family] or list(cases.CASES)

    dipnet = options.bin or harness.build("--example", "bulk")
    if any(name.startswith("python") for name in chosen) and (options.wheel or not options.bin):
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--force-reinstall"]
        subprocess.run([*install, options.wheel or harness.ROOT], check=True)

    failures = 0
    print(
        "| case | size | seconds | peak MB | 10x: seconds | 10x: peak MB | time grew |\n|---|---|--:|--:|--:|--:|--:|"
    )
    with harness.practice_site(dipnet) as site:
        bench = cases.Bench(dipnet, site)
        for name in chosen:
            case, size, unit = known[name]
            size = max(2, round(size * options.scale))
            try:
                with harness.fresh_folder():
                    small = case(bench, size)
                with harness.fresh_folder():
                    large = case(bench, size * 10)
                row = f"{size:,} {unit} | {cells(small)} | {cells(large)} | {large.seconds / small.seconds:.1f}x"
            except cases.Missing as remedy:
                row = f"not run: {remedy} | | | | |"
            except (Failed, OSError) as failure:
                print(f"{name}: {failure}", file=sys.stderr)
                failures += 1
                row = "FAILED | | | | |"
            print(f"| {name} | {row} |", flush=True)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
