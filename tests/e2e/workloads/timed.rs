//! Calls `handle` 100 times. Every tenth call sleeps 20 ms, and every fourth panics.
use std::{hint::black_box, panic, thread, time::Duration};

#[inline(never)]
fn handle(number: u64) -> u64 {
    if number % 10 == 9 {
        thread::sleep(Duration::from_millis(20));
    }
    if number % 4 == 3 {
        panic!("refused");
    }
    black_box(number * 3)
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let mut result: u64 = 0;
    for number in 0..100 {
        result = result.wrapping_mul(31).wrapping_add(panic::catch_unwind(|| handle(black_box(number))).unwrap_or(1));
        thread::sleep(Duration::from_micros(500));
    }
    println!("{result}");
}
