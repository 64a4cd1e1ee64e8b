"""The flows that come with fsmcron: `catalog` lists them, and `install` fits one to a project."""
