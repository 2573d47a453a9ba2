"""Writes tables for ESC-50 with a few training clips a class, one for each official test fold."""

import argparse
import csv
import random
from collections import defaultdict
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="with filename, fold, category and src_file")
    parser.add_argument("output", type=Path)
    parser.add_argument("--clips", type=int, default=5, help="a class, validation included")
    arguments = parser.parse_args()
    with arguments.table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    arguments.output.mkdir(parents=True, exist_ok=True)
    for fold in sorted({row["fold"] for row in rows}):
        by_class = defaultdict(list)
        for row in rows:
            if row["fold"] != fold:
                by_class[row["category"]].append(row)
        draw = random.Random(fold)
        parts = {
            "train": [row for of in by_class.values() for row in draw.sample(of, arguments.clips)],
            "test": [row for row in rows if row["fold"] == fold],
        }
        with (arguments.output / f"fold{fold}.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["file", "label", "group", "split"])
            for part, chosen in parts.items():
                for row in chosen:
                    path = arguments.table.absolute().parent / row["filename"]
                    writer.writerow([path, row["category"], f"{part}-{row['src_file']}", part])


if __name__ == "__main__":
    main()
