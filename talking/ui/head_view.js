async () => {
  // Gradio's splat viewer ignores camera_position and starts half a radian up and aside, 5 units away.
  // So drag it to the front, and zoom out until the enlarged head fits. The numbers are the viewer's own.
  const nextFrame = () => new Promise(requestAnimationFrame);
  const find = () => document.querySelector("#avatar-head canvas[style]");
  for (let frames = 0; frames < 600 && !find(); frames++) await nextFrame();
  await nextFrame();
  const pixels = 0.5 / 0.003;
  for (const [kind, clientX, clientY] of [["mousedown", 0, pixels], ["mousemove", pixels, 0], ["mouseup", pixels, 0]]) {
    find()?.dispatchEvent(new MouseEvent(kind, { clientX, clientY, bubbles: true }));
  }
  const distance = (1132 * 7.5) / (find()?.clientHeight || 500);
  find()?.dispatchEvent(new WheelEvent("wheel", { deltaY: (distance - 5) / 0.0062 }));
}
