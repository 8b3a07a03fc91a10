"""Options for commands that take a single topic or the group, and not all of their settings class."""

from typing import Annotated

import typer

InputTopic = Annotated[str, typer.Option(help="The topic of posts.", envvar="DEADPAN_INPUT")]
OutputTopic = Annotated[str, typer.Option(help="The workers' topic of verdicts.", envvar="DEADPAN_OUTPUT")]
RangeStart = Annotated[str, typer.Option(help="earliest, a time, an offset, or pairs such as 0:120,1:95.")]
RangeEnd = Annotated[str, typer.Option(help="Like --start, but exclusive. latest is the current end.")]
Group = Annotated[str, typer.Option(help="The consumer group.", envvar="DEADPAN_GROUP")]
