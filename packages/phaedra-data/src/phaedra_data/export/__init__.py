"""From fields and their description back to NetCDF or xarray."""
