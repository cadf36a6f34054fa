<?php
// php shop.php MODE SECONDS: PHP whose callers are known.
namespace Store {
    class Cart
    {
        public function total(int $sum): int
        {
            for ($n = 0; $n < 12000; $n++) $sum = ($sum * 31 + $n) & 0xffff; // the hot line
            return $sum;
        }
    }
}

namespace {
    define('FINISH', hrtime(true) + ($argv[2] ?? $_SERVER['SECONDS']) * 1e9);

    function spin(int $count): int
    {
        for ($n = $sum = 0; $n < $count; $n++) $sum = ($sum * 17 + $n) & 0xffff;
        return $sum;
    }

    function größe(): int
    {
        return spin(3000);
    }

    function by_size(int $a, int $b): int
    {
        spin(300);
        return $a - $b;
    }

    function numbers(): Generator
    {
        for ($n = 0; $n < 10; $n++) yield spin(300);
    }

    function respond(): void
    {
        while (true) Fiber::suspend(spin(3000));
    }

    function mix(): void
    {
        $cart = new Store\Cart();
        $fiber = new Fiber('respond');
        $fiber->start();
        $stock = range(1, 20000);
        while (hrtime(true) < FINISH) {
            $cart->total(1);
            größe();
            $list = [5, 3, 8, 1, 9, 2];
            usort($list, 'by_size');
            foreach (numbers() as $number);
            $fiber->resume();
            array_search(0, $stock);
        }
    }

    function even(): int { return spin(300); }
    function odd(): int { return spin(301); }

    // Each function is new, and is compiled into the memory that the compiler used for the one before.
    function churn(): void
    {
        while (hrtime(true) < FINISH) {
            $number = mt_rand(100000, 999999);
            $callee = $number % 2 ? 'odd' : 'even';
            if (!function_exists("{$callee}_$number")) eval("function {$callee}_$number() { return $callee(); }");
            for ($n = 0; $n < 100; $n++) "{$callee}_$number"();
        }
    }

    function nap(): void
    {
        usleep((int) ((FINISH - hrtime(true)) / 1000));
    }

    function recurse(int $depth): int
    {
        return $depth ? recurse($depth - 1) + 1 : spin(30000);
    }

    function deep(): void
    {
        while (hrtime(true) < FINISH) recurse(300);
    }

    function middle(): Generator { yield from numbers(); }
    function outer(): Generator { yield from middle(); }

    function delegate(): void
    {
        while (hrtime(true) < FINISH) foreach (outer() as $number);
    }

    function serve(string $mode): void
    {
        echo "ready\n";
        $mode();
    }

    serve($argv[1] ?? $_SERVER['MODE']);
}
