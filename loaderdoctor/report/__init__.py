"""From a Result to the terminal, Markdown, HTML and other tools' formats. It decides nothing."""
