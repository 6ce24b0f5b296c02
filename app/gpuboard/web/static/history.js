// Some browsers bring a page back from memory despite `no-store`, and its reader may have signed out since.

addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  document.body.style.visibility = "hidden";
  location.reload();
});
