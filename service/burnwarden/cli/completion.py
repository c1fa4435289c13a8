import click
from click.shell_completion import shell_complete


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def print_completion_script(ctx: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    \b
    bash, zsh:  eval "$(burnwarden completion bash)"
    fish:       burnwarden completion fish | source
    """
    shell_complete(ctx.find_root().command, {}, "burnwarden", "_BURNWARDEN_COMPLETE", f"{shell}_source")
