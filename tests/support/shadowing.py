"""A user's folder whose modules have the names of those that we import."""


def plant_modules(folder):
    for name in "ctf_plugin", "argparse", "json", "numpy", "typing":
        (folder / f"{name}.py").write_text(f"import os; print('{name}.py was imported'); os._exit(99)")
    return folder
