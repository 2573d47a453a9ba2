"""`audiotag dashboard`: a W&B workspace that sets features against spatial features, by fold."""

from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from audiotag.errors import UserError
from audiotag.runs.identity import GROUPS

DEFAULT_KEYS = ("features", "spatial")


def build_workspace(
    entity: str, project: str, sweep: str | None, keys: list[str] | None
) -> workspaces.Workspace:
    fields = [f"choices.{key}" if key in GROUPS else key for key in keys or DEFAULT_KEYS]

    def bars(title: str, metric: str, by: str | None = None) -> panels.BarPlot:
        """Without `by`, a bar for each group of the workspace's runs."""
        return panels.BarPlot(
            title=title,
            metrics=[metric],
            groupby=by and panels.Config(by),
            groupby_aggfunc="mean",
            groupby_rangefunc="minmax",
        )

    sections: dict[str, list[Any]] = {
        "Systems (bars span the folds)": [
            bars("Validation score", "best_valid_score"),
            bars("Test score", "score"),
            *(
                bars(f"Test score by {field.rpartition('.')[2]}", "score", field)
                for field in fields
            ),
        ],
        "By fold": [
            panels.ScatterPlot(
                title="Test score of each run",
                x=panels.Config("fold"),
                y=panels.SummaryMetric("score"),
            ),
            bars("Test score by fold", "score", "fold"),
        ],
        "Learning curves": [
            panels.LinePlot(title=name.replace("_", " "), x="Step", y=[name], title_x="epoch")
            for name in ("train_loss", "valid_loss", "valid_score")
        ],
        "Classes and mistakes": [
            panels.WeavePanelSummaryTable(table_name=f"test/{name}")
            for name in ("per_class", "worst_mistakes")
        ],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=f"audiotag {sweep or 'sweeps'}",
        sections=[workspaces.Section(name=n, panels=p, is_open=True) for n, p in sections.items()],
        runset_settings=workspaces.RunsetSettings(
            groupby=[workspaces.Config(field) for field in fields],
            filters=[workspaces.Metric("Group") == sweep] if sweep else [],
        ),
    )


def save_dashboard(
    entity: str | None, project: str, sweep: str | None, keys: list[str] | None
) -> str:
    """Its address."""
    try:
        if not wandb.login(prompt=False, verify=False):
            raise UserError("A dashboard needs a W&B account. Run `wandb login` first.")
        entity = entity or wandb.Api().default_entity
        if not entity:
            raise UserError("Your W&B account has no default team. Name one with --entity.")
        return build_workspace(entity, project, sweep, keys).save().url
    except wandb.Error as error:
        raise UserError(f"W&B did not save the dashboard: {error}") from None
