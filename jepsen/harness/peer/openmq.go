package peer

import (
	"os"
	"path/filepath"
	"strconv"
)

// OpenMQReady is in the output of an OpenMQ broker once it takes clients.
const OpenMQReady = "[B1039]"

// OpenMQArguments returns what java needs to run a broker on loopback, with the flags that imqbrokerd
// gives it. That script is not used, because the JVM would outlive it. home is the folder mq of a release.
func OpenMQArguments(home, dataDir string, port int) []string {
	lib := filepath.Join(home, "lib")
	return []string{
		"-Xms192m", "-Xmx192m", "-Xss256k", "-XX:MaxGCPauseMillis=5000",
		"-cp", filepath.Join(lib, "imqbroker.jar") + string(os.PathListSeparator) + filepath.Join(lib, "imqutil.jar"),
		"-Dimq.home=" + home, "-Dimq.libhome=" + lib, "-Dimq.etchome=" + filepath.Join(home, "etc"), "-Dimq.varhome=" + dataDir,
		"com.sun.messaging.jmq.jmsserver.Broker", "-port", strconv.Itoa(port),
		"-Dimq.hostname=127.0.0.1", "-Dimq.jmx.hostname=127.0.0.1",
	}
}
