"""What the tests of databases and of addresses both look for."""


def assert_nowhere(secret, project, *texts):
    """In no text, no file of the project, and none of the tables that DuckDB may have compressed."""
    tables = [
        project.rows(f"from meta.{name}") for name in ("builds", "files", "sources", "deliveries")
    ]
    assert secret not in "".join(texts) + str(tables)
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if secret.encode() in path.read_bytes()]


def counts(report, source="load.a"):
    tally = report.sources[source]
    return {"new": tally.new, "revised": tally.revised, "late": tally.late}
