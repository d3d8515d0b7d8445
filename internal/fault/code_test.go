package fault

import "testing"

func TestEveryClassHasACode(t *testing.T) {
	for class := range Corrupt + 1 {
		if class.Code() == 0 {
			t.Errorf("class %d has no code", class)
		}
	}
}
