//! What cases keep in a worker from one request to the next, such as a library's handle or the soak's memory.

use std::{any::Any, cell::RefCell, rc::Rc};

use rocm_gpu::Result;

/// At most one value of each type.
#[derive(Debug, Default)]
pub struct Kept(RefCell<Vec<Rc<dyn Any>>>);

impl Kept {
    pub fn get<T: Any>(&self) -> Option<Rc<T>> {
        let values = self.0.borrow();
        values.iter().find_map(|one| Rc::clone(one).downcast().ok())
    }

    pub fn get_or_make<T: Any>(&self, make: impl FnOnce() -> Result<T>) -> Result<Rc<T>> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let value = Rc::new(make()?);
        self.0.borrow_mut().push(value.clone());
        Ok(value)
    }
}
