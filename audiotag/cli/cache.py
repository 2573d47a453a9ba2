"""`audiotag cache`"""

import shutil

import click


@click.command()
@click.option("--prune", is_flag=True, help="Delete what no job can use again.")
def cache(prune: bool) -> None:
    """Show what the cache holds, and free what is stale."""
    from rich import box
    from rich.filesize import decimal
    from rich.table import Table

    from audiotag.cli.cache_items import list_items, size_of
    from audiotag.utils.console import console
    from audiotag.utils.files import cache_folder

    folder = cache_folder()
    if prune:
        before = size_of(folder)
        for item in list_items(folder):
            if item.why_stale:
                item.prune()
        console.print(f"Freed {decimal(max(0, before - size_of(folder)))}.")
    if not (items := list(list_items(folder))):
        console.print(f"The cache, {folder}, is empty.")
        return
    table = Table(box=box.SIMPLE)
    for title in ("folder", "holds", "size", "stale"):
        table.add_column(title, overflow="fold", no_wrap=title == "size")
    for item in items:
        stale = f"{decimal(item.stale_bytes)}: {item.why_stale}" if item.why_stale else ""
        name = str(item.path.relative_to(folder))
        table.add_row(name, item.holds, decimal(size_of(item.path)), stale)
    console.print(table, soft_wrap=False)
    free = decimal(shutil.disk_usage(folder).free)
    console.print(f"{folder} holds {decimal(size_of(folder))}, and its disk has {free} free.")
    if stale_bytes := sum(item.stale_bytes for item in items):
        console.print(f"`audiotag cache --prune` frees {decimal(stale_bytes)}.")
