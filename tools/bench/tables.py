"""Markdown tables from the benchmark's records."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from catalog import SECTIONS

MIB = 1 << 20

Record = dict[str, Any]
Records = dict[str, Record]  # by "SECTION/NAME"
Row = dict[str, str]  # by column

# The README's rows: a record, and which of its sizes.
HEADLINES = (
    ("models/retinanet", 0),
    ("batch/retinanet_batch", 0),
    ("models/faster_rcnn_800", 0),
    ("models/mask_rcnn_800", 0),
    ("models/resnet50", 0),
    ("python/resnet50_python", 0),
    ("transformers/bert_base", 1),
    ("irregular/graph_net", 0),
)


def figure(value: float) -> str:
    """To three digits."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def label(record: Record) -> str:
    return (
        f"`{record['name']}`: {record['what']}; {record['precision']}, {record['weights']} weights"
    )


def check(result: Record) -> str:
    if "passed" not in result:
        return "not checked"
    share = result.get("matched_share", 1)
    verdict = "right" if result["passed"] else "**DIFFERS**"
    return verdict + (f", {share:.1%} of rows" if share < 1 else "")


def peers_of(record: Record, size: int) -> list[tuple[float, str]]:
    """Fastest first. Of PyTorch's eager set-ups only the fastest counts."""
    times = record.get("peers", {}).items()
    peers = sorted((ms[str(size)], name) for name, ms in times if str(size) in ms)
    slower_eager = [peer for peer in peers if peer[1].startswith("eager")][1:]
    return [peer for peer in peers if peer not in slower_eager]


def peers_text(peers: Sequence[tuple[float, str]]) -> str:
    return "; ".join(f"{figure(ms)} {name}" for ms, name in peers)


def speed_rows(record: Record) -> Iterator[Row]:
    ours, other = record.get("ours"), record.get("other")
    for number, size in enumerate(record["sizes"]):
        row, peers = {"Size": size}, peers_of(record, number)
        if ours:
            run = ours["runs"][number]
            row["Check"] = check(ours)
            row["Launches"] = f"{run['kernel_launches']:,}"
            row["Waits"] = f"{run['host_syncs']:,}"
            row["MiB"] = f"{run['device_bytes'] / MIB:,.0f}"
            row["ms"] = figure(run["median_ms"])
        if other:
            row["Other driver's ms"] = figure(other["runs"][number]["median_ms"])
            row["Its check"] = check(other)
        row["Strongest peer's ms"] = peers_text(peers[:1])
        row["Speed-up"] = f"{peers[0][0] / run['median_ms']:.2f}" if ours and peers else ""
        row["Other peers' ms"] = peers_text(peers[1:])
        yield row


def accuracy_rows(record: Record) -> Iterator[Row]:
    ours = record["ours"]
    if "map" in ours:
        found = f"mAP {ours['map']:.4f} on {ours['scenes']} drawn scenes"
        beside = f"{ours['fp32']:.4f} in fp32"
    else:
        found = f"{ours['share']:.1%} of onnxruntime's rows"
        beside = f"{record['autocast']:.1%} with PyTorch autocast" if "autocast" in record else ""
    yield {"Size": record["sizes"][0], "dynagraph": found, "Beside": beside}


def start_up_rows(record: Record) -> Iterator[Row]:
    for driver in ("ours", "other"):
        if times := record.get(driver):
            cpu_seconds = times.get("cold_cpu_seconds")
            yield {
                "Size": record["sizes"][0],
                "Driver": record["versions"][driver],
                "Seconds, empty caches": figure(times["cold_seconds"]),
                "Their CPU seconds": figure(cpu_seconds) if cpu_seconds else "",
                "Seconds, warm caches": figure(times["warm_seconds"]),
            }


def same_bits_rows(record: Record) -> Iterator[Row]:
    same = "yes" if record["ours"]["repeatable"] else "**NO**"
    yield {"Size": record["sizes"][0], "Runs": f"{record['ours']['repeats']:,}", "Same bits": same}


def cpu_rows(record: Record) -> Iterator[Row]:
    ours, theirs = record["ours"], record["onnxruntime"]
    yield {
        "Size": record["sizes"][0],
        "Check": check(ours),
        "ms": figure(ours["ms"]),
        "onnxruntime's ms": figure(theirs["ms"]),
        "Speed-up": "{:.2f} ({:.2f} to {:.2f})".format(*ours["speedup"]),
        "Peak MiB": f"{ours['peak_bytes'] / MIB:,.0f}",
        "onnxruntime's, with Python": f"{theirs['peak_bytes'] / MIB:,.0f}",
    }


ROWS: dict[str, Callable[[Record], Iterator[Row]]] = {
    "accuracy": accuracy_rows,
    "start-up": start_up_rows,
    "same-bits": same_bits_rows,
    "cpu": cpu_rows,
}


def markdown(rows: Sequence[Row]) -> str:
    """A column that no row fills is left out."""
    names = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    columns = [name for name in names if any(row.get(name) for row in rows)]
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def failures(record: Record) -> list[str]:
    return [*record["failures"], *record.get("other_failures", ())]


def provenance(records: Sequence[Record]) -> str:
    """The machine and the versions of each row, and what failed."""
    names = defaultdict(list)
    for record in records:
        if "machine" in record:
            versions = record["versions"]
            other = [f"the other driver {versions['other']}"] if "other" in versions else []
            facts = [record["machine"], versions["ours"], *other, versions.get("peer")]
            names[", ".join(filter(None, facts))].append(f"`{record['name']}`")
    lines = [
        f"Measured on {facts}" + f": {', '.join(rows)}" * (len(names) > 1) + "."
        for facts, rows in names.items()
    ]
    lines += [f"**Failed:** {failure}" for record in records for failure in failures(record)]
    return "".join(f"\n{line}\n" for line in lines)


def section_table(records: Records, section: str) -> str:
    keys = (f"{section}/{case.name}" for case in SECTIONS[section])
    chosen = [records[key] for key in keys if key in records]
    rows = []
    for record in chosen:
        if "ours" in record or section not in ROWS:
            for number, row in enumerate(ROWS.get(section, speed_rows)(record)):
                rows.append({"Workload": "" if number else label(record), **row})
    return (markdown(rows) if rows else "Not measured.\n") + provenance(chosen)


def headline_table(records: Records) -> str:
    chosen = [(records[key], size) for key, size in HEADLINES if "ours" in records.get(key, {})]
    rows = [
        {
            "Workload": label(record),
            "Size": record["sizes"][size],
            "ms": figure(record["ours"]["runs"][size]["median_ms"])
            + " **DIFFERS**" * (record["ours"].get("passed") is False),
            "PyTorch's ms": peers_text(peers_of(record, size)),
        }
        for record, size in chosen
    ]
    return markdown(rows) + provenance([record for record, _ in chosen])


def all_tables(records: Records) -> str:
    sections = dict.fromkeys(record["section"] for record in records.values())
    return "\n".join(f"## {name}\n\n{section_table(records, name)}" for name in sections)
