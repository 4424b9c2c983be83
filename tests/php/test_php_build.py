"""What is shipped: the exported symbols, the stub file, and a build by phpize."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "contrib/php"

DESCRIBE = r"""
    $functions = array_map(fn($name) => new ReflectionFunction("Sekali\\$name"),
                           ['refuse_missing_class', 'refresh_stale_values']);
    foreach (preg_grep('/^Sekali/', get_declared_classes()) as $name) {
        $class = new ReflectionClass($name);
        echo $name, $class->getModifiers(), serialize($class->getConstants());
        echo implode($class->getProperties(ReflectionProperty::IS_PUBLIC));
        array_push($functions, ...$class->getMethods(ReflectionMethod::IS_PUBLIC));
    }
    foreach ($functions as $function) {
        echo "\n$function->name: {$function->getReturnType()}";
        foreach ($function->getParameters() as $it) {
            echo "\n  {$it->getType()} $it->name ";
            echo $it->isDefaultValueAvailable() ? json_encode($it->getDefaultValue()) : '';
            echo implode(array_map(fn($attribute) => $attribute->getName(), $it->getAttributes()));
        }
    }
"""


def test_only_get_module_is_exported():
    command = ["nm", "-D", "--defined-only", "-j", os.environ["SEKALI_PHP_EXTENSION"]]
    assert subprocess.check_output(command, text=True).split() == ["get_module"]


def test_the_stub_declares_what_the_extension_does(php):
    script = php.script(f"require '{SOURCE}/sekali.stub.php';" + DESCRIBE)
    declared = subprocess.check_output([php.program, "-n", script], text=True)
    assert "fetch: mixed" in declared
    php(DESCRIBE, prints=declared)


@pytest.mark.skipif("SEKALI_PHP_PRELOAD" in os.environ, reason="the plain build covers it")
def test_phpize_builds_it_against_the_shared_library(php, tmp_path):
    root = SOURCE.parents[1]
    for_pie = json.loads((root / "composer.json").read_text())["php-ext"]
    copy = shutil.copytree(root / for_pie["build-path"], tmp_path / "php")
    env = {**os.environ, "PKG_CONFIG_PATH": os.environ["SEKALI_PKG_CONFIG_PATH"], "CFLAGS": "-O0"}
    tools = Path(php.program).parent
    steps = f"{tools}/phpize && ./configure --with-php-config={tools}/php-config && make -j2"
    subprocess.run(steps, shell=True, cwd=copy, env=env, check=True)
    php("same([true, false], [computes(KEY), computes(KEY)]);",
        ini={"extension": copy / f"modules/{for_pie['extension-name']}.so"})
