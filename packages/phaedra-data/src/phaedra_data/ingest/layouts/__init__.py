"""Public datasets whose files do not describe themselves. Each function knows one."""

from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.layouts import fno, imagery, pdebench, pdegym, the_well


def recognise(contents: Contents) -> None:
    """Files that follow the CF conventions, such as WeatherBench 2's, need no layout."""
    for layout in (the_well.the_well, pdebench.pdebench, pdegym.pdegym, fno.fno, imagery.imagery):
        if name := layout(contents):
            contents.layout = name
            return
