"""A job that trains for real: `monitor` reads the record that the probe keeps, and `attach` stays outside."""
