package objstore_test

import (
	"errors"
	"testing"

	"varve/storage/objstore"
	"varve/storage/objstore/memory"
)

func TestAReadOnlyStoreLetsNoWriteThrough(t *testing.T) {
	ctx, driver := t.Context(), memory.New()
	if err := driver.Put(ctx, "old", objstore.NewBody([]byte("kept"))); err != nil {
		t.Fatal(err)
	}
	store, body := objstore.New(driver, objstore.Options{ReadOnly: true}), objstore.NewBody([]byte("x"))
	for i, err := range []error{store.Put(ctx, "old", body), store.Create(ctx, "new", body), store.Delete(ctx, "old"), store.CheckCreate(ctx)} {
		if !errors.Is(err, objstore.ErrReadOnly) {
			t.Errorf("write %d gave %v", i, err)
		}
	}
	objects, _, listErr := driver.List(ctx, "", "")
	content, err := store.Read(ctx, "old")
	if err = errors.Join(err, listErr); err != nil || len(objects) != 1 || string(content) != "kept" {
		t.Errorf("the store has %v, with %q (%v)", objects, content, err)
	}
}
