//! What the planners' tests share.

use evenkeel_model::Scene;

/// A cluster that has no Events.
pub fn scene() -> Scene {
    let mut scene = Scene::default();
    scene.answer(|_| Ok(r#"{"items": []}"#.into()));
    scene
}
