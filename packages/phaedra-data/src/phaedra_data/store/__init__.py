"""Token stores: Parquet shards with a manifest. `docs/formats.md` specifies them."""
