"""Which PHP fields make the same key, which another, and which none."""

import os

import pytest

EVERY_TYPE = r"""
    $fields = [
        'list' => [1, ['a' => false, 5 => 'b']], 'file' => new Sekali\File('input.txt'),
        'null' => null, 'bool' => true, 'float' => 0.5, '7' => -7,
        'bytes' => new Sekali\Bytes("\0\xff"), 'text' => 'café',
    ];
"""


def test_every_type_of_field_gives_the_key_that_c_gives(php):
    (php.directory / "input.txt").write_text("content")
    php.peer("put", "0", input=b"from\0C")
    php(EVERY_TYPE + "echo $cache->get('every type', $fields);", prints="from\0C")


@pytest.mark.parametrize("tag, stored", [(1, b"i:1;"), (3, b"i:1;"), (2, b"i:1;x"), (2, b"")])
def test_what_php_did_not_encode_is_a_miss_and_is_replaced(php, tag, stored):
    php.peer("put", str(tag), input=stored)
    php(EVERY_TYPE + """
        same('default', $cache->get('every type', $fields, 'default'));
        same('mine', $cache->fetch('every type', $fields, fn() => 'mine'));
        same('mine', $cache->get('every type', $fields));
    """)
    assert php.log.count("cannot read a stored value") == 1


def test_bytes_pass_between_php_and_the_command(php, sekali):
    sekali("put", "-n", "n", "city=Bandung", "total:=42", input=b"\0\xff in")
    php(r"""
        same("\0\xff in", $cache->get('n', ['total' => 42, 'city' => 'Bandung']));
        same(true, $cache->put('n', ['total' => 43], "\0\xff out"));
    """)
    assert sekali("get", "-n", "n", "total:=43").stdout == b"\0\xff out"


def test_look_alikes_are_different_keys(php):
    php(r"""
        enum Suit { case Hearts; case Spades; }
        enum Game: string { case Hearts = 'Hearts'; }
        $values = [
            1, 1.0, true, '1', new Sekali\Bytes('1'), 0, 0.0, -0.0, false, null, '', [], [[]],
            "a\0b", "a\0c", 'Hearts', Suit::Hearts, Suit::Spades, Game::Hearts, PHP_INT_MIN, NAN,
            ['a:b', 'c'], ['a', 'b:c'], [1 => 'a', 0 => 'b'], ['b', 'a'], [1, 'a', 0, 'b'],
            ['x' => 1, 'y' => 2], ['y' => 2, 'x' => 1], ["k\0a" => 1], ["k\0b" => 1],
        ];
        $keys = [[], ['a:b' => 'c'], ['a' => 'b:c'], ['x', 'y'], ['y', 'x'], ['x y'], [-1 => 'x']];
        foreach ($values as $value) {
            array_push($keys, ['f' => $value], ['g' => ['in', $value]]);
        }
        foreach ([true, false] as $first_time) {
            foreach ($keys as $i => $fields) {
                same([$i, $first_time], [$i, computes($fields)]);
            }
        }
    """)


def test_random_fields_share_a_key_only_if_they_are_equal(php):
    php(r"""
        mt_srand(7);
        function any(int $depth): mixed {
            $atoms = [0, 1, 1.0, '1', '', 'a', "a\0", null, true, false];
            if ($depth === 0 || mt_rand(0, 2)) {
                return $atoms[array_rand($atoms)];
            }
            for ($items = [], $n = mt_rand(0, 2); $n > 0; $n--) {
                $items[[0, 1, 'a', ''][mt_rand(0, 3)]] = any($depth - 1);
            }
            return $items;
        }
        for ($seen = [], $i = 0; $i < 3000; $i++) {
            $fields = ['a' => any(3), 'b' => any(1)];
            $shuffled = mt_rand(0, 1) ? $fields : array_reverse($fields);
            same(!isset($seen[serialize($fields)]), computes($shuffled));
            $seen[serialize($fields)] = true;
        }
    """)


def test_references_and_holes_do_not_change_a_key(php):
    php("""
        $one = 1;
        $list = [&$one, 2, 'gone' => 3];
        unset($list['gone']);
        same(true, computes(['a' => 1, 'b' => [1, 2]]));
        same(false, computes(['a' => &$one, 'b' => $list]));
    """)


@pytest.mark.parametrize(
    "fields, named",
    [
        ("['user' => new stdClass()]", '"user" holds an object of class stdClass'),
        ("['deep' => [['x' => fn() => 1]]]", '"deep" holds an object of class Closure'),
        ("['log' => STDERR]", '"log" holds a resource'),
        (r'["a\0b" => 1]', "NUL"),
        (r'["two\nlines" => STDERR]', '"two?lines"'),
        ("['cycle' => $cycle]", "64"),
        (r"['f' => new Sekali\File('phar://app/font.ttf')]", "local file"),
        (r"""['f' => new Sekali\File("a\0b")]""", "local file"),
        (r"['f' => new Sekali\File('')]", "local file"),
        (r"['f' => new Sekali\File('fifo')]", "fifo"),
        (r"['f' => new Sekali\File('loop')]", "loop"),
        (r"['f' => [new Sekali\File('a')]]", "cannot use the key"),
    ],
)
def test_a_field_without_a_fingerprint_bypasses_and_is_logged_once(php, sekali, fields, named):
    os.mkfifo(php.directory / "fifo")
    os.symlink("loop", php.directory / "loop")
    php(f"""
        $cycle = [];
        $cycle = [&$cycle, &$cycle];
        same([true, true], [computes({fields}), computes({fields})]);
    """)
    assert len(php.log.splitlines()) == 1 and named in php.log
    assert sekali.stats("n")["bypassed"] == 2


def test_a_namespace_is_not_cut_at_a_nul(php):
    php(r"""
        $cache->put('a', KEY, 'plain');
        same(false, $cache->put("a\0b", KEY, 'b'));
        same('c', $cache->fetch("a\0c", KEY, fn() => 'c'));
        same('plain', $cache->get('a', KEY));
    """)


def test_a_file_field_follows_the_content(php):
    php(r"""
        $fields = ['font' => new Sekali\File('font')];
        same([true, false], [computes($fields), computes($fields)]);
        touch('font');
        same(true, computes($fields));
        for ($i = 1000; $i < 2000; $i++) {
            file_put_contents('font', $i);
            touch('font', 1);
            same(true, computes($fields));
        }
        file_put_contents('font', 1999);
        same(false, computes($fields));

        mkdir('elsewhere');
        chdir('elsewhere');
        file_put_contents('font', 'another');
        same(true, computes($fields));
    """)


def test_a_directory_field_follows_its_files(php):
    php(r"""
        mkdir('tree');
        file_put_contents('target', 'a');
        $fields = ['tree' => new Sekali\File('tree')];
        foreach ([
            fn() => touch('tree/a'),
            fn() => rename('tree/a', 'tree/b'),
            fn() => symlink('../target', 'tree/link'),
            fn() => file_put_contents('target', 'b'),
            fn() => unlink('tree/b'),
        ] as $change) {
            $change();
            same([true, false], [computes($fields), computes($fields)]);
        }
    """)


def test_an_input_edited_during_the_callback_is_not_stored(php):
    php(r"""
        file_put_contents('input', 'before');
        $fields = ['input' => new Sekali\File('input')];
        same('after', $cache->fetch('n', $fields, function () {
            computes(['another' => 'key']);
            file_put_contents('input', 'after');
            return 'after';
        }));
        file_put_contents('input', 'before');
        same(null, $cache->get('n', $fields));
    """)


@pytest.mark.parametrize("added, expected", [("", "7"), ("public int $added;", "miss")])
def test_an_object_as_the_first_release_stored_it(php, added, expected):
    php.peer("put", "2", input=b'a:1:{i:0;O:1:"A":1:{s:4:"\0A\0x";i:7;}}')
    php(EVERY_TYPE + f"""
        class A {{ private int $x; {added} function x() {{ return $this->x; }} }}
        echo ($cache->get('every type', $fields)[0] ?? null)?->x() ?? 'miss';
    """, prints=expected)
