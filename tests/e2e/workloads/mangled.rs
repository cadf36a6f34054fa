mod shapes {
    #[inline(never)]
    pub fn fill(total: &mut u64) {
        for i in 0..100_000_000 {
            unsafe { std::ptr::write_volatile(total, i) }
        }
    }
}

fn main() {
    shapes::fill(&mut 0);
}
