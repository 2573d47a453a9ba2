"""`audiotag check`"""

import sys
from pathlib import Path

import click

from audiotag.cli import options
from audiotag.errors import UserError


@click.command()
@options.data
@options.column("group")
@options.column("fold")
@click.option("--train", metavar="A,B", help="The parts of your split to train on.")
@click.option("--valid", metavar="A,B", help="The parts of your split to validate on.")
@click.option("--test", metavar="A,B", help="The parts of your split to test on.")
@click.option(
    "--relatives",
    type=click.Choice(["true", "false"]),
    help="Keep files that share audio together. Default: true.",
)
@click.option("--task", type=click.Choice(["tags", "scenes"]), help="Default: from the labels.")
@click.option("--sr", metavar="HZ", type=int, help="The rate to train at. Default: from the data.")
@click.option(
    "--plot",
    metavar="[FILE.png]",
    type=options.path,
    is_flag=False,
    flag_value="features.png",
    help="Draw a clip's features. Default: features.png.",
)
@click.option("--clip", metavar="FILE", help="The recording that --plot draws.")
@options.overwrite
def check(
    data: Path,
    plot: Path | None,
    clip: str | None,
    sr: int | None,
    overwrite: bool,
    **keys: str | None,
) -> None:
    """Show what your data holds, and what is wrong with it.

    DIR_OR_TABLE is a folder with a subfolder for each class, or a table of recordings.
    """
    from audiotag.cli.findings import Findings
    from audiotag.cli.user_data import corpus_from_options, keys_as_options, training_command
    from audiotag.runs.output_guard import OutputGuard

    if clip and not plot:
        raise UserError("--clip would do nothing without --plot.")
    with keys_as_options():
        corpus = corpus_from_options(data, keys)
        guard = OutputGuard("check", overwrite, corpus.listing.inputs)
        guard.claim([plot] if plot else [])
        if plot and plot.suffix.lower() != ".png":
            raise UserError(f"--plot {plot}: the name must end in .png.")
        findings = Findings(corpus, sr)
        findings.print()
        if plot and findings.clips:
            from audiotag.features.plots import plot_features

            with guard.open(plot) as file:
                plot_features(findings.clip_to_plot(clip), file)
            print(f"\nDrew {plot}")
    print("\nThen, to train:" if findings.problems else "\nTo train:")
    print(f"  {training_command(corpus, keys, sr)}")
    if findings.problems or corpus.faults:
        sys.exit(1)
