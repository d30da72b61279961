// Writing to the clipboard what the kernel has yet to send.

/** `contents` is a promise of texts by MIME type, which has all the `types`. */
async function writeToClipboard(contents, types) {
  if (navigator.clipboard?.write) {
    // Safari allows a write only during the key press or click, so the item is made now and filled later.
    const blobs = types.map((type) => [type, contents.then((texts) => new Blob([texts[type]], { type }))]);
    for (const [, blob] of blobs) blob.catch(() => {}); // the caller gets the error from `contents`, below
    const isWritten = await navigator.clipboard
      .write([new ClipboardItem(Object.fromEntries(blobs))])
      .then(() => true, () => false);
    if (isWritten) return contents;
  }
  // A server that is reached by plain HTTP has only the older way.
  const texts = await contents;
  const fill = (event) => {
    for (const type of types) event.clipboardData.setData(type, texts[type]);
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  window.addEventListener("copy", fill, { capture: true });
  const isWritten = document.execCommand("copy");
  window.removeEventListener("copy", fill, { capture: true });
  if (!isWritten) throw new Error("The web browser does not let this page write to the clipboard.");
}
