pub mod fillers;
