import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from paircost.plan.background import as_shell_text, with_own_files

WORDS = st.lists(st.sampled_from(["$PAIRCOST_X", "${PAIRCOST_X}", "$HOME", *"'\"\\ \n;=/.`*é"]), max_size=6).map(
    "".join
)


@settings(max_examples=50)
@given(st.lists(WORDS, min_size=1, max_size=4))
def test_a_lists_words_stay_text_but_for_paircosts_own_variables(words):
    text = as_shell_text(["printf", r"%s\0", *words])
    printed = subprocess.check_output(["/bin/sh", "-c", text], env={"PAIRCOST_X": "1 2"}, encoding="utf-8")
    assert printed.split("\0")[:-1] == [w.replace("$PAIRCOST_X", "1 2").replace("${PAIRCOST_X}", "1 2") for w in words]


def test_a_file_is_found_however_the_command_names_it(tmp_path):
    (folder := tmp_path / "it's {here}").mkdir()
    for name in "abcde":
        (folder / f"{name}.yaml").write_text(name)
    command = with_own_files("""F=a.yaml; cat "$F" 'b.yaml' "./c.yaml" - <d.yaml; : x/e.yaml""", folder)
    assert command.scripts == [folder / f"{name}.yaml" for name in "abcd"]
    assert subprocess.check_output(command.argv, env=command.env, cwd=tmp_path, text=True) == "abcd"
