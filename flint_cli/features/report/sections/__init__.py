"""The sections of the report page, as its templates and scripts take them."""
