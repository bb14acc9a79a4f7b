"""What a workflow file may say: its schema, parsing, validation, references and quoting."""
