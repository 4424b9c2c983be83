"""The drop-in, under Debian's WordPress and a private MariaDB that has no network."""

import getpass
import shutil
from pathlib import Path

import pytest
from conftest import Running, until

DROP_IN = Path(__file__).parents[2] / "contrib/php/wordpress/object-cache.php"
EXTENSIONS = ["mysqlnd", "mysqli", "ctype"]
THEME = """<?php
    bloginfo('name');
    for (; have_posts(); the_content()) { the_post(); the_title(); the_author(); the_category(); }
    wp_list_pages();
    echo "\n", get_num_queries();
"""
INSTALL = """
    require ABSPATH . 'wp-admin/includes/upgrade.php';
    wp_install('Shop', 'admin', 'admin@example.invalid', false, '', 'password');
    switch_theme('plain');
"""
STORY = """
    echo json_encode([
        wp_cache_add('k', false), wp_cache_add('k', 1), wp_cache_get('k', '', true, $found), $found,
        wp_cache_replace('none', 1), wp_cache_incr('none'),
        wp_cache_set(7, '5'), wp_cache_incr('7'),
        wp_cache_decr(7, 9), wp_cache_incr(7), wp_cache_get(7, 'default', true), wp_cache_delete(7),
        wp_cache_delete(7), wp_cache_set_multiple(['a' => 1], 'g'), wp_cache_set('a', 2, 'h', 0),
        wp_cache_flush_group('g'), wp_cache_get_multiple(['a'], 'g'), wp_cache_get('a', 'h', true),
        wp_cache_set('a', 3, 'counts'), wp_cache_get('a', 'counts'),
    ]);
"""


@pytest.fixture
def database(php):
    if php.start("echo (int) extension_loaded('mysqli');", extensions=EXTENSIONS).output() != "1":
        pytest.skip("this PHP has no mysqli")
    data, address = php.directory / "data", php.directory / "mariadb.socket"
    (data / "wp").mkdir(parents=True)
    php.spawn(["/usr/sbin/mariadbd", "--no-defaults", f"--datadir={data}", f"--socket={address}",
               f"--user={getpass.getuser()}", "--skip-networking", "--skip-grant-tables",
               "--skip-innodb", "--default-storage-engine=MyISAM"], php.env)
    until(address.exists)
    return address


@pytest.fixture
def wordpress(php, database):
    content = php.directory / "content"
    (content / "themes/plain").mkdir(parents=True)
    (content / "themes/plain/style.css").write_text("/* Theme Name: plain */")
    (content / "themes/plain/index.php").write_text(THEME)
    shutil.copy(DROP_IN, content)
    settings = f"""
        const ABSPATH = '/usr/share/wordpress/', WP_CONTENT_DIR = '{content}', DB_NAME = 'wp',
            DB_HOST = 'localhost:{database}', DB_USER = 'wp', DB_PASSWORD = '', DB_CHARSET = 'utf8',
            WP_SEKALI_STORE = '{php.store}', WP_HOME = 'http://shop.invalid', WP_SITEURL = WP_HOME,
            WP_HTTP_BLOCK_EXTERNAL = true, DISABLE_WP_CRON = true, WP_USE_THEMES = true;
        $_SERVER += ['HTTP_HOST' => 'shop.invalid', 'REQUEST_URI' => '/'];
        $_SERVER['PHP_SELF'] = '/index.php';
        $table_prefix = 'wp_';
        function wp_mail() {{}}
        require ABSPATH . 'wp-includes/plugin.php';
        add_filter('pre_http_request', fn() => new WP_Error('blocked'));
    """

    def run(code, before="", cached=True):
        script = php.script(f"{settings} {before} require ABSPATH . 'wp-settings.php'; {code}")
        plain = ["-n", *(f"-dextension={name}" for name in EXTENSIONS)]
        options = php.options({"auto_prepend_file": ""}, EXTENSIONS) if cached else plain
        env = {**php.env, **php.sanitizer_env}
        return Running(php.spawn([php.program, *options, script], env)).output()

    run(INSTALL, "const WP_INSTALLING = true;")
    return run


def test_wordpress_asks_less_and_answers_as_without_the_cache(wordpress):
    def page(**options):
        html = wordpress("wp(); require ABSPATH . WPINC . '/template-loader.php';", **options)
        text, _, queries = html.rpartition("\n")
        return text, int(queries)

    wordpress("wp_cache_flush();")
    (first, cold), (second, warm), (plain, _) = page(), page(), page(cached=False)
    print(f"{cold} queries, then {warm}")
    assert "Hello world!" in first and first == second == plain and warm <= cold / 2
    wordpress("wp_update_post(['ID' => 1, 'post_title' => 'Edited']);")
    assert "Edited" in page()[0] == page(cached=False)[0]

    assert wordpress(STORY) == wordpress(STORY, cached=False)
    kept = "echo json_encode([wp_cache_get('a', 'h'), wp_cache_get('a', 'counts')]);"
    assert wordpress(kept) == "[2,false]"
    assert wordpress(kept, "const WP_CACHE_KEY_SALT = 'another site';") == "[false,false]"
