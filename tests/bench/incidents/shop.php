<?php
// Pages for php-fpm. The parameter PAGE chooses one, and ARGUMENT is its file or URL.

function render_page() {
    return strlen(json_encode(range(1, 2000)));
}

function hash_password() {
    for ($end = microtime(true) + 0.05; microtime(true) < $end; )
        $hash = hash_pbkdf2("sha256", "secret", "salt", 500);
    return $hash;
}

function open_session($path) {
    $file = fopen($path, "c");
    flock($file, LOCK_EX);
    return $file;
}

function send_invoice() {
    usleep(800000);
}

function fetch_quote($url) {
    return file_get_contents($url);
}

$page = $_SERVER["PAGE"];
if ($page == "cart" || $page == "checkout")
    $session = open_session($_SERVER["ARGUMENT"]);
if ($page == "checkout")
    send_invoice();
if ($page == "login")
    hash_password();
if ($page == "quote")
    fetch_quote($_SERVER["ARGUMENT"]);
echo render_page();
