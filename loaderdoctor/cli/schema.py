def schema() -> None:
    """Print the JSON Schema of result.json."""
    from loaderdoctor.record.store import result_schema

    print(result_schema(), end="")
