package browsertest

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func emptyStates(s scene) {
	s.see(".pulse", "Healthy")
	s.see("aside footer", "guest")
	s.picture("empty-overview")
	for _, title := range []string{"Destinations", "Dead messages", "Connections", "Transactions", "Users"} {
		s.click("aside nav a", title)
		s.see("h1", title)
		s.see(".state h3", "No "+strings.ToLower(title))
	}
	s.picture("empty-users")
}

func errorStates(s scene) {
	s.open("nowhere")
	s.see(".state", "There is no such page")
	s.open("destinations/queue:absent")
	s.see(".state.bad", `no queue "absent"`)
	s.picture("error")
	s.create("queue:absent", nil)
	s.see("h1", "absent")
	call(s, api.DeleteDestination, ref("queue:absent"))
	s.see(".state.bad", `no queue "absent"`)
	s.open("destinations/100%")
	s.see(".state.bad", `"100%" is neither`)
	s.open("destinations/" + url.PathEscape(markup))
	s.see(".state.bad", "<img/src=planted>")

	frozen := s.cluster.Nodes[0]
	frozen.Pause()
	defer frozen.Resume()
	s.open("connections")
	s.see(".loading", "Loading")
}

// faultsAreNoticed shows that the page's policy is in force, and that the other tests would hear of a breach.
func faultsAreNoticed(s scene) {
	evaluate[bool](s.page, `setTimeout(() => { document.createElement('p').innerHTML = '<b>text</b>'; }); return true`)
	var faults []string
	wait.For(s.t, "the browser to refuse markup, and say so in both ways", func() bool {
		faults = append(faults, s.takeFaults()...)
		has := func(prefix string) bool {
			return slices.ContainsFunc(faults, func(f string) bool { return strings.HasPrefix(f, prefix) && strings.Contains(f, "TrustedHTML") })
		}
		return has("script error") && has("the browser reports")
	})
}

func keyboardAndTheme(s scene) {
	s.send(s.session(client.AutoAck), client.Queue("keys.b"), 1, "by keyboard")
	s.create("queue:keys.a", nil)
	s.open("")
	s.press("gd")
	s.see("h1", "Destinations")
	s.press("/keys.")
	s.seeRows(2)
	s.press(kb.Escape + "jjkj")
	s.see("a:focus", "keys.b")
	// The focus stays on its row when a refresh puts another before it.
	s.create("queue:keys.aa", nil)
	s.seeRows(3)
	s.press(kb.Enter)
	s.see("h1", "keys.b")
	s.press(kb.Tab + kb.Enter)
	s.see("dialog textarea:focus")
	s.press(kb.Escape)
	s.seeNo("dialog", "")
	s.see("button:focus", "Send")
	s.press("?")
	s.see("dialog", "Go to dead messages")
	s.picture("keys")
	s.press(kb.Escape)
	s.seeNo("dialog", "")

	const background = `return getComputedStyle(document.documentElement).backgroundColor`
	first := evaluate[string](s.page, background)
	s.press("t")
	s.until(background+` !== args[0]`, first)
	s.do(chromedp.Reload())
	s.see("h1", "keys.b")
	s.until(background+` !== args[0]`, first)
	s.picture("dark")
	s.click("button[title='Light or dark']", "")
	s.until(background+` === args[0]`, first)

	s.do(chromedp.EmulateViewport(400, 800))
	defer s.do(chromedp.EmulateViewport(1280, 800))
	for _, route := range []string{"destinations", "destinations/queue:keys.b/settings", ""} {
		s.open(route)
		s.see("td, .setting, .map")
		s.until(`return document.documentElement.scrollWidth <= innerWidth`)
	}
	s.picture("narrow")
}

func usersAndLogin(s scene) {
	const password = "correct horse"
	create := func(name, roles string) {
		s.click(".heading button", "New user")
		s.fill("name", name)
		s.fill("password", password)
		s.fill("roles", roles)
		s.click("dialog footer button", "Create")
	}
	logIn := func(name, password string) {
		s.see(".login")
		s.fill("user", name)
		s.fill("password", password)
		s.press(kb.Enter)
	}
	logOut := func() { s.click("button[title='Log out']", "") }

	s.open("users")
	create("root", "admin")
	s.see(".login", "The cluster now has users.")
	logIn("root", "wrong")
	s.see(".login .notice.bad")
	s.picture("login")
	logIn("root", password)
	s.see("h1", "Users")
	s.do(chromedp.Reload())
	s.see("aside footer", "root")

	create(markup, "billing")
	s.seeReport("Created " + markup)
	s.see("tbody tr", markup, "billing")
	s.picture("users")
	s.click("tr[data-key=root] button", "Delete")
	s.click("dialog footer button", "Delete")
	s.see("dialog .notice.bad", "nobody who could manage")
	s.click("dialog button", "Cancel")
	s.click("tr:not([data-key=root]) button", "Edit")
	s.fill("roles", "monitor, billing")
	s.fill("password", "another")
	s.confirm("Save", "Saved")

	root := s.api()
	root.User, root.Password = "root", password
	staleDialogs(s, root)

	token := evaluate[string](s.page, `return sessionStorage.getItem('quorate.token')`)
	logOut()
	s.see(".login")
	if code, _ := harness.Request(http.MethodGet, root.Address, api.WhoAmI.Path, token); code != http.StatusUnauthorized {
		s.t.Errorf("after Log out, the token is answered with %d", code)
	}
	s.do(chromedp.Reload())
	logIn(markup, "another")
	s.see(".state", "needs the role admin")
	s.seeNo("aside nav a", "Users")
	must(api.CreateDestination.Call(s.context(), root, api.NewDestination{DestinationRef: ref("queue:watched")}))(s.t)
	s.open("destinations/queue:watched/settings")
	s.see("h1", "watched")
	s.see("fieldset:disabled", "max_depth")
	s.seeNo(".heading button", "")
	s.seeNo(".tabs a", "Messages")
	must(api.ChangeUser.Call(s.context(), root, api.UserChange{NameRef: api.NameRef{Name: markup}, Password: "a third"}))(s.t)
	s.see(".login", "Your login has ended.")

	logIn("root", password)
	s.open("users")
	s.click("tr:not([data-key=root]) button", "Delete")
	s.confirm("Delete", "Deleted "+markup)
	s.seeRows(1)
}

// staleDialogs edits a user whom somebody else demotes while the dialog is open.
func staleDialogs(s scene, root api.Client) {
	eve := api.NameRef{Name: "eve"}
	setRoles := func(roles ...string) {
		must(api.ChangeUser.Call(s.context(), root, api.UserChange{NameRef: eve, Roles: roles}))(s.t)
	}
	wantMonitor := func(password string) {
		caller := must(api.WhoAmI.Call(s.context(), api.Client{Address: root.Address, User: eve.Name, Password: password}, api.Empty{}))(s.t)
		if !slices.Equal(caller.Roles, []string{"monitor"}) {
			s.t.Fatalf("the demoted user has the roles %v", caller.Roles)
		}
	}
	editWhileDemoted := func(field, text string) {
		setRoles("admin")
		s.do(chromedp.Reload())
		s.see("tr[data-key=eve]", "admin")
		s.click("tr[data-key=eve] button", "Edit")
		setRoles("monitor")
		s.fill(field, text)
	}
	must(api.CreateUser.Call(s.context(), root, api.NewUser{Name: eve.Name, Secret: api.Secret{Password: "old"}}))(s.t)

	editWhileDemoted("password", "new")
	s.confirm("Save", "Saved eve")
	wantMonitor("new")

	editWhileDemoted("roles", "admin, audit")
	s.click("dialog footer button", "Save")
	s.see("dialog .notice.bad", "changed meanwhile")
	s.click("dialog button", "Cancel")
	wantMonitor("new")
	must(api.DeleteUser.Call(s.context(), root, eve))(s.t)
}
