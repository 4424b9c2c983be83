<?php

// A shop that caches its queries with tags, and limits each visitor's rate.
//
//     GET  /                 the catalogue
//     GET  /?id=7            one product
//     POST /  id=7&cents=250 an edit, with "Authorization: Bearer $SHOP_TOKEN"
//
// nginx.conf, beside this file, passes the settings.

declare(strict_types=1);

const RELEASE = 1;
const REQUESTS_A_MINUTE = 600;

function database(): PDO
{
    static $database;
    if (!$database) {
        $database = new PDO('sqlite:' . $_SERVER['SHOP_DATABASE']);
        $database->exec(
            "CREATE TABLE IF NOT EXISTS products AS SELECT column1 id, column2 name, column3 cents
             FROM (VALUES (1, 'Tea', 300), (2, 'Coffee', 450), (3, 'Cocoa', 380))",
        );
    }
    return $database;
}

function query(string $sql, int ...$values): array
{
    $statement = database()->prepare($sql);
    $statement->execute($values);
    return $statement->fetchAll(PDO::FETCH_ASSOC);
}

function product(Sekali\Cache $cache, int $id): ?array
{
    $read = fn(): ?array => query('SELECT * FROM products WHERE id = 0 + ?', $id)[0] ?? null;
    $fields = ['release' => RELEASE, 'id' => $id];
    return $cache->fetch('product', $fields, $read, tags: "product-$id");
}

function draw(array $product): string
{
    $name = htmlspecialchars($product['name']);
    return sprintf("<p id=\"%d\">%s: %.2f</p>\n", $product['id'], $name, $product['cents'] / 100);
}

/** It inherits the tag of each product that it shows. */
function catalogue(Sekali\Cache $cache): string
{
    return $cache->fetch('catalogue', ['release' => RELEASE], function () use ($cache): string {
        $ids = array_column(query('SELECT id FROM products ORDER BY name'), 'id');
        return implode(array_map(fn(int $id): string => draw(product($cache, $id)), $ids));
    }, tags: 'catalogue');
}

function edit(Sekali\Cache $cache, int $id, int $cents): string
{
    $token = $_SERVER['SHOP_TOKEN'] ?? '';
    if ($token === '' || !hash_equals("Bearer $token", $_SERVER['HTTP_AUTHORIZATION'] ?? '')) {
        refuse(403, 'Only staff can edit.');
    }
    // The database first: a reader between the two steps is then invalidated too.
    query('UPDATE products SET cents = 0 + ? WHERE id = 0 + ?', $cents, $id);
    $cache->invalidate("product-$id") or refuse(500, 'The old price may still be shown.');
    return "Saved.\n";
}

function limit_rate(Sekali\Cache $cache): void
{
    // A cache in trouble gives false, and the shop stays open.
    $visitor = $_SERVER['REMOTE_ADDR'];
    $count = (int) $cache->increment('rate', $visitor, ttl: 60);
    if ($count > ($_SERVER['SHOP_REQUESTS_A_MINUTE'] ?? REQUESTS_A_MINUTE)) {
        header('Retry-After: ' . ceil($cache->ttl('rate', $visitor) ?? 0));
        refuse(429, 'Too many requests.');
    }
}

function refuse(int $status, string $why): never
{
    http_response_code($status);
    exit("$why\n");
}

$cache = new Sekali\Cache(getenv('SEKALI_STORE') ?: 'shop', maxSize: '16M');
limit_rate($cache);
if ($_SERVER['REQUEST_METHOD'] === 'POST') {
    echo edit($cache, (int) ($_POST['id'] ?? 0), (int) ($_POST['cents'] ?? 0));
} elseif (isset($_GET['id'])) {
    echo draw(product($cache, (int) $_GET['id']) ?? refuse(404, 'No such product.'));
} else {
    echo catalogue($cache);
}
