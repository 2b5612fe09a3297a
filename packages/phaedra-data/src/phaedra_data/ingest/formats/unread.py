"""The formats that are not read, so that a refusal can name one and say how to convert it."""

import re
from pathlib import Path

_AS_NETCDF = "and save its arrays as NetCDF or .npy"
_UNPACK = "unpack it, and name what is inside"
_INTERPOLATE = "save it as .vtu with ParaView or meshio, or interpolate it to a regular grid"
_TABLE = "load it with pandas.read_csv or numpy.loadtxt, and save the grid as NetCDF or .npy"

# A pattern of the first bytes, the format, and the remedy.
_BY_CONTENT = [
    (rb"\x0e\x03\x13\x01", "HDF4", "convert it with h4toh5 or gdal_translate"),
    (rb"SIMPLE  =", "a FITS file", f"open it with astropy, {_AS_NETCDF}"),
    (rb"\xcd\xf3\0\x01|\xcd\xf2\x60\x02", "NASA's CDF", f"open it with cdflib, {_AS_NETCDF}"),
    (rb".{0,64}BUFR...[\x02-\x04]", "BUFR", f"decode it with ecCodes, {_AS_NETCDF}"),
    (rb"AR2V|ARCHIVE2", "a NEXRAD archive", "convert it to CfRadial with xradar or Py-ART"),
    (
        rb'#!TDV|(?i:\s*(?:title\s*=[^\n]*\s*)?variables\s*=\s*")',
        "Tecplot data",
        "convert it to .vtr or .vti with ParaView",
    ),
    (rb"PAR1|ARROW1", "a Parquet or Arrow table", f"load it with pandas, {_AS_NETCDF}"),
    (rb"SQLite format", "an SQLite database or GeoPackage", "convert it with gdal_translate"),
    (rb".{128}DICM", "DICOM", f"open it with pydicom, {_AS_NETCDF}"),
    (rb".{344}n[+i]1\0|NRRD", "NIfTI or NRRD", f"open it with SimpleITK, {_AS_NETCDF}"),
    (rb"\0\0\0\x0cjP  |\xffO\xffQ", "JPEG 2000", "convert it to GeoTIFF with gdal_translate"),
    (rb"GIF8|BM....\0{4}|RIFF....WEBP", "a GIF, BMP or WebP picture", "save it as PNG"),
    (rb"....ftyp|RIFF....AVI|\x1aE\xdf\xa3", "a video", "save its frames as PNG"),
    (rb"\0\0'\n", "a shapefile", "rasterise it to GeoTIFF with gdal_rasterize"),
    (rb"%PDF", "a PDF document", "name the data instead"),
    (rb"\x80[\x02-\x05]", "a Python pickle, which could run code", "save the arrays as .npz"),
    (rb'.{4}\0{4}\{"', "safetensors", "save the tensors with torch.save"),
    (rb"\x1f\x8b", "compressed with gzip", _UNPACK),
    (rb"BZh", "compressed with bzip2", _UNPACK),
    (rb"\xfd7zXZ|\(\xb5/\xfd", "compressed with xz or Zstandard", _UNPACK),
    (rb"7z\xbc\xaf|Rar!|.{257}ustar", "an archive", _UNPACK),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb"version https://git-lfs", "a Git LFS pointer, not the data", "run git lfs pull"),
    (rb".*<VTKFile", "VTK data that is not one grid or mesh", _INTERPOLATE),
    (rb".*<Xdmf", "an XDMF index", "name the HDF5 files that it lists"),
    (rb".*FoamFile", "an OpenFOAM file", "name the folder of its case, with constant/polyMesh"),
    (rb"\$(?:MeshFormat|NOD)", "an unstructured Gmsh mesh", _INTERPOLATE),
    (rb"(?:%[^\n]*\n|\s)*NDIME\s*=", "an unstructured SU2 mesh", _INTERPOLATE),
    (rb"\s*MeshVersionFormatted", "an unstructured Medit mesh", _INTERPOLATE),
    (rb"#std [48]", "an unstructured Nek5000 mesh", _INTERPOLATE),
    (rb".{76}SERAFIN", "an unstructured Telemac mesh", _INTERPOLATE),
    (rb"ply\s+format|solid\b.*facet normal", "an unstructured surface mesh", _INTERPOLATE),
    (rb"(?i:\s*ncols\s)", "an Esri ASCII grid", "convert it to GeoTIFF with gdal_translate"),
    (rb"(?i:\s*<(?:!doctype )?html)", "a web page, in no known format", "download the data again"),
]
_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv"), ("CSV, a text table", _TABLE)),
    **dict.fromkeys((".xls", ".xlsx"), ("a spreadsheet", f"load it with pandas, {_AS_NETCDF}")),
    **dict.fromkeys((".pp", ".ff"), ("a Met Office PP file", "convert it to NetCDF with Iris")),
    **dict.fromkeys((".stl", ".obj"), ("an unstructured surface mesh", _INTERPOLATE)),
    ".bp": ("an ADIOS file", "convert it with bp2h5"),
    ".json": ("JSON", f"load it, {_AS_NETCDF}"),
}
_RAW = (".bin", ".raw", ".dat", ".data", ".dbl", ".flt", ".f32", ".f64", ".img", ".bil", ".grd")


def unread_format(path: Path, head: bytes) -> tuple[str, str] | None:
    """What the file is, and what to do with it. None if that is unknown."""
    if known := _BY_SUFFIX.get(path.suffix.lower()):
        return known
    for pattern, name, remedy in _BY_CONTENT:
        if re.match(pattern, head, re.DOTALL):
            return name, remedy
    if head and not re.search(rb"[\0-\x08\x0e-\x1f]", head):
        if len(re.findall(rb"\d", head)) > len(head) / 4:
            return "a text table", _TABLE
        return "text", "name the data instead"
    if path.suffix.lower() in _RAW:
        return "raw binary, which does not say its shape", f"use numpy.fromfile, {_AS_NETCDF}"
    return None
