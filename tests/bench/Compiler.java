import java.io.File;
import java.io.PrintWriter;
import java.nio.file.Files;
import javax.tools.ToolProvider;

/** java Compiler SECONDS: runs javac again and again, on a source that it has made up. */
public class Compiler {
    public static void main(String[] args) throws Exception {
        File folder = Files.createTempDirectory(new File(".").toPath(), "javac").toFile();
        File source = new File(folder, "Made.java");
        try (PrintWriter out = new PrintWriter(source)) {
            out.println("import java.util.*; import java.util.stream.*; class Made {");
            for (int n = 0; n < 200; n++)
                out.println("Map<Integer, List<String>> m" + n + "(List<String> all) {"
                        + " for (String one : all) if (one.isEmpty()) try { m" + n / 2 + "(all); } finally { all.clear(); }"
                        + " return all.stream().filter(s -> s.length() > " + n + ").map(s -> s + " + n + ")"
                        + ".collect(Collectors.groupingBy(s -> s.hashCode() % 7)); }");
            out.println("}");
        }
        System.out.println("ready");
        for (long end = System.nanoTime() + Long.parseLong(args[0]) * 1000000000; System.nanoTime() < end;)
            ToolProvider.getSystemJavaCompiler().run(null, null, null, source.getPath());
    }
}
