mod shapes {
    pub struct Shape { pub sides: u8 }
    impl Shape {
        #[inline(never)]
        pub fn area(&self) -> u32 { crate::helpers::doubled(self.sides.into()) }
    }
    #[derive(Clone, Copy)]
    pub enum Colour { Red, Green }
    pub static COLOURS: [Colour; 2] = [Colour::Red, Colour::Green];
}

mod helpers {
    pub fn doubled(number: u32) -> u32 { std::hint::black_box(number) * 2 }
    #[inline(never)]
    pub fn pass<T>(value: T) -> T { std::hint::black_box(value) }
}

#[cfg(first)]
mod outdated {
    pub struct Outdated(pub u16);
    #[inline(never)]
    pub fn edited() -> u32 { crate::helpers::pass(Outdated(1)).0.into() }
}
#[cfg(first)]
use outdated::edited;

#[cfg(second)]
mod added {
    pub struct Added(pub u8, pub (u8, char));
    pub static COUNT: u8 = 2;
    #[inline(never)]
    pub fn edited() -> u32 { crate::helpers::pass(Added(*crate::helpers::pass(&COUNT), (0, 'a'))).0.into() }
}
#[cfg(second)]
use added::edited;

#[no_mangle]
pub extern "C" fn value() -> u32 {
    helpers::pass(&shapes::COLOURS);
    helpers::pass(shapes::Shape { sides: 3 }).area();
    edited()
}

#[allow(dead_code)]
fn main() { value(); }
