"""Public datasets whose files do not describe themselves. Each function knows one."""

from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.layouts.fno import fno
from phaedra_data.ingest.layouts.imagery import imagery
from phaedra_data.ingest.layouts.pdebench import pdebench
from phaedra_data.ingest.layouts.pdegym import pdegym
from phaedra_data.ingest.layouts.the_well import the_well


def recognise(contents: Contents) -> None:
    """Files that follow the CF conventions, such as WeatherBench 2's, need no layout."""
    for layout in (the_well, pdebench, pdegym, fno, imagery):
        if name := layout(contents):
            contents.layout = name
            return
