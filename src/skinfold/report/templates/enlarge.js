// The page holds only small pictures, so it opens the file itself where the browser can.
const dialog = document.getElementById("large");
document.addEventListener("click", ({ target }) => {
  if (target === dialog) dialog.close();
  const button = target.closest(".enlarge");
  if (!button) return;
  const [large, small] = [dialog.querySelector("img"), button.querySelector("img")?.src ?? button.querySelector("image").href.baseVal];
  large.onerror = () => Object.assign(large, { onerror: null, src: small });
  large.src = button.dataset.address ?? small;
  dialog.showModal();
});
