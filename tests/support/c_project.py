"""A small C project in a real git repository, with no configuration."""

from tests.support.projects import Project

MAKEFILE = "bench: main.o work.o\n\t$(CC) -o bench main.o work.o\n"
MAIN = """
    #include <stdio.h>
    unsigned long work(void);
    int main(void) { printf("cost: %lu\\n", work()); return 0; }
"""


class PlainProject(Project):
    """A repository without asv's files."""

    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def state(self):
        return super().state()[2:]


class CProject(PlainProject):
    def __init__(self, path):
        super().__init__(path)
        self.write({"main.c": MAIN, ".gitignore": "*.o\nbench\n"})
        (path / "Makefile").write_text(MAKEFILE)


def returning(cost):
    return {"work.c": f"unsigned long work(void) {{ return {cost}; }}\n"}


def hashing(steps, megabytes=0):
    """Each step depends on the one before, so the time is in proportion to their number."""
    source = f"""
        #include <stdlib.h>
        #include <string.h>
        char *volatile buffer;
        unsigned long work(void) {{
            unsigned long hash = 1;
            buffer = malloc(({megabytes} << 20) + 1);
            memset(buffer, 1, {megabytes} << 20);
            for (long step = 0; step < {steps}; step++) hash = (hash ^ hash >> 29) * 1099511628211;
            return hash;
        }}
    """
    return {"work.c": source}
